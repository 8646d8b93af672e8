strop_component(base USES fmt::fmt)
