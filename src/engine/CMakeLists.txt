strop_component(engine USES strop_import strop_passes strop_cpu)
