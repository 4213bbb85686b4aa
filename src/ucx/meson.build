ucx_sources = files(
  'config.cpp',
  'cuda.cpp',
  'device_choice.cpp',
  'devices.cpp',
  'gpu_access.cpp',
  'library.cpp',
  'probe.cpp',
  'sysfs.cpp',
  'tuning.cpp',
  'variables.cpp',
)
