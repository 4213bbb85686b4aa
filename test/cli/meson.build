if not have_cli
  subdir_done()
endif

odd_plugin = shared_module('nccl-net-odd', 'odd_plugin.cpp',
  dependencies: system_deps,
  include_directories: includes,
  link_with: codec_lib,
)

made_up_jobs = executable('made-up-jobs', 'made_up_jobs.cpp', snapshot_sources, '../../src/base/text.cpp',
  include_directories: includes,
)

cli_environment = {
  'NCCL_PLUGIN_UNDER_TEST': plugin.full_path(),
  'NCCL_UCX_COMMAND': nccl_ucx_command.full_path(),
  'NCCL_UCX_LIBDIR_FROM_BINDIR': libdir_from_bindir,
  'NCCL_UCX_MADE_UP_JOBS': made_up_jobs.full_path(),
  'NCCL_UCX_ODD_PLUGIN': odd_plugin.full_path(),
  'PYTHONDONTWRITEBYTECODE': '1',
}
cli_depends = [plugin, nccl_ucx_command, odd_plugin, made_up_jobs]
if has_nccl_on_cpu
  cli_environment += {'NCCL_UCX_RIG': nccl_on_cpu_dir}
  cli_depends += [nccl_job, gpu_stand_in, nccl_on_cpu, builtin_plugin]
endif

cli_tests = ['usage', 'run', 'info', 'check', 'bench', 'scale', 'machines', 'ranks', 'top', 'replay', 'report', 'prometheus']
if has_verbs
  cli_tests += 'rccl'
  cli_environment += {'NCCL_UCX_ROCM_RUNTIME': rccl_on_cpu_dir}
  cli_depends += rccl_on_cpu
endif

python = find_program('python3')
foreach name : cli_tests
  test('nccl-ucx ' + name, python,
    args: ['-m', 'unittest', '--verbose', 'test_' + name],
    depends: cli_depends,
    env: cli_environment,
    suite: 'cli',
    timeout: 180,
    workdir: meson.current_source_dir(),
  )
endforeach
