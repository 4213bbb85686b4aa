sites = executable('sites', 'addresses.cpp', 'firewalls.cpp', 'hosts.cpp', 'libraries.cpp', 'proxies.cpp', 'routes.cpp',
  cpp_args: [
    '-DMESH_PROXY="@0@"'.format(meson.current_source_dir() / 'mesh_proxy.py'),
    '-DTROUBLESHOOTING_PAGE="@0@"'.format(meson.project_source_root() / 'docs/troubleshooting.md'),
  ],
  dependencies: harness_dep,
  override_options: ['optimization=0'],
)

test('sites', find_program('with-second-ucx'),
  args: sites,
  depends: plugin,
  env: {'NCCL_PLUGIN_UNDER_TEST': plugin.full_path()},
  suite: 'sites',
  timeout: 300,
)

if has_nccl_on_cpu
  test('sites, on Socket', find_program('../faults/with-nccl-socket'),
    args: [builtin_plugin, sites, '[control]'],
    suite: 'control',
    timeout: 300,
  )
  test('sites, under NCCL', find_program('under-nccl'),
    args: [nccl_on_cpu_dir / 'nccl-on-cpu', nccl_job, plugin],
    depends: [nccl_on_cpu, gpu_stand_in],
    suite: 'control',
    timeout: 300,
  )
endif
