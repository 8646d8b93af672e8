find_library(XXHASH_LIBRARY xxhash REQUIRED)

strop_component(base USES fmt::fmt ${XXHASH_LIBRARY})
