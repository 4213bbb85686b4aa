subdir('base')
subdir('cli')
