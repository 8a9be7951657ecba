app_name: ${hydra.job.name}
header: ""
footer: ""
template: |
  sagsin [KEY=VALUE ...]                     one co-simulation
  sagsin -m KEY=A,B [KEY=VALUE ...]          a sweep; hydra/launcher=joblib runs it in parallel
  sagsin resume=DIR                          go on with a broken run
  sagsin-net sends=FILE.csv [KEY=VALUE ...]  the network alone; columns start_s,src,dst,bytes
  sagsin-report DIR                          rebuild a run's report, or compare the runs below DIR
  sagsin-fetch [NAME ...]                    download data sets ahead

  hydra.run.dir=DIR names a run's folder, and hydra.sweep.dir=DIR a sweep's.

  == Groups (GROUP=CHOICE) ==

  $APP_CONFIG_GROUPS

  == Keys (KEY=VALUE; ++KEY=VALUE for one that is not listed) ==

  $CONFIG
