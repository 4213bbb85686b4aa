project('nccl-ucx', 'cpp',
  version: files('VERSION'),
  license: 'BSD-3-Clause',
  meson_version: '>=1.0.0',
  # Each target compiles as one unit, since the standard headers cost more than most of our files.
  default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=2', 'unity=on', 'unity_size=100'],
)

cpp = meson.get_compiler('cpp')
add_project_arguments('-DNCCL_UCX_VERSION="@0@"'.format(meson.project_version()), language: 'cpp')

includes = include_directories('include', 'src')
system_deps = [dependency('threads'), dependency('dl')]
ucx_dep = dependency('ucx', version: '>=1.13', include_type: 'system')
ucx_libdir = ucx_dep.get_variable(pkgconfig: 'libdir')

# The ucx.pc of a UCX that has been moved, as a wheel's has, names folders that are gone. The compiler would then
# quietly take the system's UCX.
fs = import('fs')
if ucx_dep.type_name() == 'pkgconfig' and not meson.is_cross_build() and not fs.exists(ucx_libdir / 'libucp.so')
  ucx_pc_folder = ucx_dep.get_variable(pkgconfig: 'pcfiledir')
  stated_libdir = ucx_libdir
  ucx_libdir = fs.parent(ucx_pc_folder)
  if not fs.exists(ucx_libdir / 'libucp.so')
    error(f'@ucx_pc_folder@/ucx.pc names @stated_libdir@, which has no libucp.so, and nor has @ucx_libdir@')
  endif
  ucx_libraries = []
  foreach name : ['ucp', 'uct', 'ucs']
    ucx_libraries += cpp.find_library(name, dirs: ucx_libdir)
  endforeach
  ucx_dep = declare_dependency(
    compile_args: '-isystem' + fs.parent(ucx_libdir) / 'include',
    dependencies: ucx_libraries,
    version: ucx_dep.version(),
  )
endif
ucx_header_minor = cpp.get_define('UCP_API_MINOR', dependencies: ucx_dep, prefix: '#include <ucp/api/ucp_version.h>')
if ucx_header_minor != ucx_dep.version().split('.')[1]
  error('pkg-config reports UCX @0@, but the compiler finds the headers of 1.@1@; check CPATH and CPPFLAGS'.format(
    ucx_dep.version(), ucx_header_minor))
endif

# Meson drops its own RPATH at install, and the plugin would then load the system's UCX or none.
ucx_rpath = ucx_libdir.startswith('/usr/lib') or meson.is_cross_build() ? '' : ucx_libdir
cxx_runtime_args = get_option('static_cxx_runtime') ? ['-static-libstdc++', '-static-libgcc'] : []

# Given two folders, prints the way from the first to the second.
relative_path = ['realpath', '--canonicalize-missing', '--no-symlinks', '--relative-to']

# What makes NCCL and RCCL load the plugin, besides the library path: for the modulefiles, `nccl-ucx run` and
# `nccl-ucx env`, and through that for Python.
job_variables = {
  'NCCL_NET': 'UCX',
  'NCCL_NET_PLUGIN': 'ucx',
  'NCCL_NET_PLUGIN_REF_COUNT': '1',  # NCCL 2.28 and 2.29 forget the plugin's name if they unload it
}

subdir('src')
subdir('packaging')
subdir('test')

# What this UCX can do. The plugin asks again at run time, of the UCX and the machine that it finds then.
have_verbs = fs.exists(ucx_libdir / 'ucx/libuct_ib.so.0')
if not have_cuda
  gpu_memory = 'only under RCCL (built without cuda.h)'
elif not have_verbs
  gpu_memory = 'only with NCCL_NET_UCX_GPU_MEMORY=staged (GPUDirect needs RDMA)'
elif ucx_dep.version().version_compare('<1.14')
  gpu_memory = 'only with nvidia_peermem (DMA-BUF needs UCX 1.14)'
else
  gpu_memory = true
endif
summary(
  {
    'UCX': ucx_dep.version(),
    'RDMA': have_verbs ? true : 'NO (this UCX has no module for verbs)',
    'GPU memory': gpu_memory,
    'nccl-ucx command': have_cli,
    'top --listen': have_cli and have_http,
  },
  bool_yn: true,
)
