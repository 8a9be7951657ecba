# Your own scenario: scenario=file scenario.path=world.yaml. Keys added here with ++ are merged over the file's.
path: null
