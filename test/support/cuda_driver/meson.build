has_verbs = cpp.has_header('infiniband/verbs.h')
device_memory_sources = files('device_memory.cpp', 'peer_memory.cpp')
if not have_cuda or not has_verbs
  subdir_done()
endif

# UCX's CUDA module binds every function when it is loaded, so each must exist.
aliases = {
  'succeed': [
    'cuEventDestroy_v2', 'cuEventQuery', 'cuEventRecord', 'cuInit', 'cuMemHostRegister_v2',
    'cuMemHostUnregister', 'cuPointerSetAttribute', 'cuStreamDestroy_v2', 'cuStreamSynchronize',
  ],
  'unsupported': [
    'cuDeviceGetUuid_v2', 'cuIpcCloseMemHandle', 'cuIpcGetMemHandle', 'cuIpcOpenMemHandle_v2',
    'cuMemAddressFree', 'cuMemAddressReserve', 'cuMemCreate', 'cuMemExportToShareableHandle',
    'cuMemGetAllocationGranularity', 'cuMemGetAllocationPropertiesFromHandle',
    'cuMemImportFromShareableHandle', 'cuMemMap', 'cuMemPoolDestroy', 'cuMemPoolExportPointer',
    'cuMemPoolExportToShareableHandle', 'cuMemPoolImportFromShareableHandle', 'cuMemPoolImportPointer',
    'cuMemPoolSetAccess', 'cuMemRangeGetAttribute', 'cuMemRelease', 'cuMemRetainAllocationHandle',
    'cuMemSetAccess', 'cuMemUnmap', 'cuMemcpyDtoDAsync_v2', 'cuStreamAddCallback',
  ],
}
link_args = ['-Wl,-Bsymbolic']
foreach target, names : aliases
  foreach name : names
    link_args += '-Wl,--defsym=@0@=@1@'.format(name, target)
  endforeach
endforeach

cuda_stand_in = [
  shared_library('cuda', 'driver.cpp', device_memory_sources,
    soversion: 1,
    dependencies: [cuda_dep, system_deps],
    link_args: link_args,
  ),
  shared_library('nvidia-ml', 'nvml.cpp', soversion: 1),
]
cuda_stand_in_dir = meson.current_build_dir()
