strop_component(import USES strop_reference)
