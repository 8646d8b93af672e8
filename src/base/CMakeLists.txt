find_library(XXHASH_LIBRARY xxhash REQUIRED)

strop_component(base USES fmt::fmt ${XXHASH_LIBRARY})

# The loops that convert and copy weights are vectorised only at -O3.
strop_optimise(-O3)
