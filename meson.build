project('nccl-ucx', 'cpp',
  version: files('VERSION'),
  license: 'BSD-3-Clause',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=2'],
)

cpp = meson.get_compiler('cpp')
add_project_arguments('-DNCCL_UCX_VERSION="@0@"'.format(meson.project_version()), language: 'cpp')

includes = include_directories('include', 'src')
system_deps = [dependency('threads'), dependency('dl')]
ucx_dep = dependency('ucx', version: '>=1.13', include_type: 'system')

subdir('src')
subdir('packaging')
subdir('test')
