# The unit tests build these too.
top_finding_sources = files(
  'evidence.cpp',
  'findings.cpp',
  'job.cpp',
  'process.cpp',
)

top_sources = top_finding_sources + snapshot_sources + files(
  'cluster.cpp',
  'json.cpp',
  'monitor.cpp',
  'prometheus.cpp',
  'screen.cpp',
  'table.cpp',
)
