if not has_verbs
  subdir_done()
endif

# RCCL binds every function when it is loaded, so each must exist.
hip_aliases = {
  'hipSucceed': [
    '__hipRegisterFatBinary', '__hipRegisterFunction', '__hipUnregisterFatBinary', 'hipDeviceSynchronize',
    'hipFuncSetAttribute', 'hipThreadExchangeStreamCaptureMode',
  ],
  'hipUnmodelled': [
    '__hipPopCallConfiguration', 'hipDeviceEnablePeerAccess', 'hipEventCreate', 'hipEventQuery',
    'hipHostGetDevicePointer', 'hipHostRegister', 'hipHostUnregister', 'hipIpcCloseMemHandle', 'hipIpcGetMemHandle',
    'hipIpcOpenMemHandle', 'hipPointerGetAttributes', 'hipStreamAddCallback',
  ],
}
hip_link_args = ['-Wl,--version-script=' + meson.current_source_dir() / 'hip.map']
foreach target, names : hip_aliases
  foreach name : names
    hip_link_args += '-Wl,--defsym=@0@=@1@'.format(name, target)
  endforeach
endforeach
smi_link_args = []
foreach name : ['minmax_bandwidth_get', 'status_string', 'topo_get_link_type', 'topo_get_link_weight']
  smi_link_args += '-Wl,--defsym=rsmi_@0@=rsmiUnmodelled'.format(name)
endforeach

hsa_stand_in = shared_library('hsa-runtime64', 'hsa.cpp', device_memory_sources,
  soversion: 1,
  dependencies: system_deps,
  include_directories: test_includes,
)
hip_stand_in = shared_library('amdhip64', 'hip.cpp', 'kernel.cpp',
  soversion: 5,
  dependencies: system_deps,
  include_directories: test_includes,
  link_args: hip_link_args,
  link_depends: 'hip.map',
  link_with: hsa_stand_in,
)

rccl_on_cpu = [
  hip_stand_in,
  shared_library('rocm_smi64', 'smi.cpp', soversion: 1, link_args: smi_link_args),
  shared_library('later-rccl', 'later_rccl.cpp',
    include_directories: [includes, test_includes],
    link_with: hip_stand_in,
  ),
  executable('rccl-job', 'job.cpp',
    dependencies: system_deps,
    include_directories: test_includes,
    link_with: [hip_stand_in, hsa_stand_in],
  ),
  import('fs').copyfile('rccl-on-cpu'),
]
rccl_on_cpu_dir = meson.current_build_dir()
