project('fmt', 'cpp', version: '10.2.1')

fmt_dep = declare_dependency(include_directories: 'include')
