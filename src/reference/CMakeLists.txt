strop_component(reference USES strop_graph)
