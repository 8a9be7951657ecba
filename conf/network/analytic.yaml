_target_: sagsin_cosim.network.analytic.AnalyticBackend
