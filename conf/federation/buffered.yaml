_target_: sagsin_cosim.federation.buffered.Buffered
size: 10
deadline_s: null
loss_tolerant: false
preloaded: false
download_bytes: null
upload_bytes: null
compute_s: null
