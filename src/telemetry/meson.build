telemetry_sources = files(
  'file.cpp',
  'recorder.cpp',
  'traced.cpp',
)
