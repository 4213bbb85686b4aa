# Only the wheel builds these.
verbs_fallback = shared_library('verbs-fallback', 'verbs_fallback.cpp',
  build_by_default: false,
  name_suffix: 'nccl-ucx.so',
)

rccl_name = shared_library('rccl-net-ucx', 'rccl_name.cpp',
  build_by_default: false,
  link_args: ['-Wl,--push-state,--no-as-needed,@0@,--pop-state'.format(plugin.full_path())],
  link_depends: plugin,
)
