strop_component(cpu USES strop_plan strop_reference Threads::Threads)
