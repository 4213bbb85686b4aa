prefix = get_option('prefix')
module_dir = get_option('datadir') / 'modulefiles' / 'nccl-ucx'
module_values = {
  'SUMMARY': 'nccl-ucx @0@, a NCCL network plugin over UCX'.format(meson.project_version()),
  'BINDIR': prefix / get_option('bindir'),
  'LIBDIR': prefix / get_option('libdir'),
}
foreach name : ['BINDIR', 'LIBDIR']
  relative = run_command(relative_path, prefix / module_dir, module_values[name], check: true)
  module_values += {name + '_FROM_HERE': relative.stdout().strip()}
endforeach

# They can share a folder: Lmod prefers the Lua file, and Environment Modules ignores it.
assignments = {'lua': 'pushenv("@0@", "@1@")', 'tcl': '$assign @0@ @1@'}
foreach language, suffix : {'lua': '.lua', 'tcl': ''}
  lines = []
  foreach name, value : job_variables
    lines += assignments[language].format(name, value)
  endforeach
  configure_file(
    input: 'modulefiles/module.@0@.in'.format(language),
    output: meson.project_version() + suffix,
    configuration: module_values + {'JOB_VARIABLES': '\n'.join(lines)},
    install_dir: module_dir,
  )
endforeach

install_data('../scripts/nccl-tests-compare', install_dir: get_option('bindir'), install_mode: 'rwxr-xr-x')
install_man('nccl-tests-compare.1')
install_data('slurm/nccl-tests-compare.sbatch', install_dir: get_option('datadir') / 'doc/nccl-ucx/examples')
install_data('prometheus/nccl-ucx.rules.yml', install_dir: get_option('datadir') / 'nccl-ucx/prometheus')

subdir('wheel')
