strop_component(media USES strop_base)
