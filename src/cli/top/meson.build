# The unit tests build these too.
diagnosis_sources = files(
  'diagnosis.cpp',
  'faults.cpp',
  'job.cpp',
  'late_ranks.cpp',
  'process.cpp',
  'slow_links.cpp',
)

top_sources = diagnosis_sources + snapshot_sources + files(
  'cluster.cpp',
  'json.cpp',
  'monitor.cpp',
  'prometheus.cpp',
  'screen.cpp',
  'table.cpp',
)
