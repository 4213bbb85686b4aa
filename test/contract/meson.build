plain_c_host = executable('plain_c_host', 'plain_c_host.c', dependencies: system_deps)
empty_library = shared_module('empty', 'empty_library.c')

contract_parts = [
  'compression', 'connections', 'costs', 'insight', 'loading', 'pressure', 'profiler', 'rails', 'sockets', 'transfers',
  'visibility',
]
contract_sources = []
foreach part : contract_parts
  contract_sources += part + '.cpp'
endforeach

# The cases only direct the harness, so optimising them would only slow the build.
contract = executable('contract', contract_sources,
  cpp_args: [
    '-DPLAIN_C_HOST="@0@"'.format(plain_c_host.full_path()),
    '-DEMPTY_LIBRARY="@0@"'.format(empty_library.full_path()),
  ],
  dependencies: harness_dep,
  link_depends: [plain_c_host, empty_library],
  override_options: ['optimization=0'],
)

foreach part : contract_parts
  test(part, contract,
    args: ['--filenames-as-tags', '[#@0@]'.format(part)],
    depends: plugin,
    env: {'NCCL_PLUGIN_UNDER_TEST': plugin.full_path()},
    suite: 'contract',
    timeout: 300,
  )
endforeach
