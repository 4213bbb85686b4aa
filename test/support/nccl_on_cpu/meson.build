# The stand-in rewrites x86-64 instructions in the loaded libnccl.
if host_machine.cpu_family() != 'x86_64'
  subdir_done()
endif

loaded_nccl = static_library('loaded-nccl', 'loaded_nccl.cpp', pic: true)
builtin_plugin = shared_library('nccl-net-builtin', 'builtin.cpp',
  link_with: loaded_nccl,
  dependencies: system_deps,
)
