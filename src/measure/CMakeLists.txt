strop_component(measure USES strop_engine)
