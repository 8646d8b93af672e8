strop_component(graph USES strop_base)
