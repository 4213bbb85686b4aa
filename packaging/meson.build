prefix = get_option('prefix')
module_values = {
  'SUMMARY': 'nccl-ucx @0@, a NCCL network plugin over UCX'.format(meson.project_version()),
  'PREFIX': prefix,
  'BINDIR': prefix / get_option('bindir'),
  'LIBDIR': prefix / get_option('libdir'),
}

# They can share a folder: Lmod prefers the Lua file, and Environment Modules ignores it.
foreach language, suffix : {'lua': '.lua', 'tcl': ''}
  configure_file(
    input: 'modulefiles/module.@0@.in'.format(language),
    output: meson.project_version() + suffix,
    configuration: module_values,
    install_dir: get_option('datadir') / 'modulefiles' / 'nccl-ucx',
  )
endforeach

install_data('../scripts/nccl-tests-compare', install_dir: get_option('bindir'), install_mode: 'rwxr-xr-x')
install_man('nccl-tests-compare.1')
install_data('slurm/nccl-tests-compare.sbatch', install_dir: get_option('datadir') / 'doc/nccl-ucx/examples')
install_data('prometheus/nccl-ucx.rules.yml', install_dir: get_option('datadir') / 'nccl-ucx/prometheus')
