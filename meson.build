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

# Meson drops its own RPATH at install, and the plugin would then load the system's UCX or none.
ucx_libdir = ucx_dep.get_variable(pkgconfig: 'libdir')
ucx_rpath = ucx_libdir.startswith('/usr/lib') or meson.is_cross_build() ? '' : ucx_libdir
cxx_runtime_args = get_option('static_cxx_runtime') ? ['-static-libstdc++', '-static-libgcc'] : []

subdir('src')
subdir('packaging')
subdir('test')

summary({'UCX': ucx_dep.version(), 'GPU memory': have_cuda, 'nccl-ucx command': have_cli}, bool_yn: true)
