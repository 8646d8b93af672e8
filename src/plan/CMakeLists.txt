strop_component(plan USES strop_graph)
