_target_: sagsin_cosim.privacy.modes.NoPrivacy
