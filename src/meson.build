# Only cuda.h is needed: the driver is loaded at run time.
cuda_homes = [run_command('printenv', 'CUDA_HOME', check: false).stdout().strip()]
nvcc = find_program('nvcc', required: false)
if nvcc.found()
  cuda_homes += fs.parent(fs.parent(run_command('realpath', nvcc.full_path(), check: true).stdout().strip()))
endif
cuda_include = ''
foreach home : cuda_homes
  if cuda_include == '' and home != '' and fs.is_file(home / 'include/cuda.h')
    cuda_include = home / 'include'
  endif
endforeach
have_cuda = get_option('cuda').require(cuda_include != '',
  error_message: 'cuda.h was not found: put nvcc on PATH or set CUDA_HOME').allowed()
cuda_dep = dependency('', required: false)
if have_cuda
  cuda_dep = declare_dependency(compile_args: ['-isystem' + cuda_include])
endif

subdir('base')
subdir('codec')
subdir('oob')
subdir('gpu')
subdir('proto')
subdir('ucx')
subdir('telemetry')
subdir('net')
subdir('compat')

core_lib = static_library('core',
  base_sources, oob_sources, gpu_sources, proto_sources, ucx_sources, telemetry_sources,
  dependencies: [ucx_dep, system_deps],
  gnu_symbol_visibility: 'inlineshidden',
  include_directories: includes,
  pic: true,
)
core_dep = declare_dependency(
  dependencies: [ucx_dep, system_deps],
  include_directories: includes,
  link_with: [core_lib, codec_lib, gpu_lib],
)

exports = files('compat/exports.map')
plugin_link_args = [
  '-Wl,-z,nodelete',  # our threads and UCX's hooks must not outlive their code
  '-Wl,--version-script=' + meson.current_source_dir() / 'compat/exports.map',
  cxx_runtime_args,
]
plugin = shared_library('nccl-net-ucx', net_sources, compat_sources,
  dependencies: [ucx_dep, system_deps],
  gnu_symbol_visibility: 'inlineshidden',
  include_directories: includes,
  install: true,
  install_rpath: ucx_rpath,
  link_args: plugin_link_args,
  link_depends: exports,
  link_whole: [core_lib, codec_lib, gpu_lib],
)
# RCCL looks for the same tables under names of its own.
plugin_links = ['librccl-net-ucx.so']
if get_option('generic_link')
  plugin_links += ['libnccl-net.so', 'librccl-net.so']
endif
foreach link : plugin_links
  install_symlink(link, pointing_to: 'libnccl-net-ucx.so', install_dir: get_option('libdir'))
endforeach

subdir('cli')
