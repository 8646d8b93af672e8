strop_component(passes USES strop_reference)
