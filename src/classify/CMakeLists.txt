strop_component(classify USES strop_engine strop_media)
