# CPack runs this to add the licences of Strop, and of the code compiled into it, to the Debian package.

cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)
set(folder ${CPACK_TEMPORARY_DIRECTORY}/usr/share/doc/strop)
execute_process(COMMAND ${root}/scripts/notices ${folder} COMMAND_ERROR_IS_FATAL ANY)
file(COPY_FILE ${root}/LICENSE ${folder}/copyright)
