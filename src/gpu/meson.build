gpu_sources = files(have_cuda ? 'cuda.cpp' : 'no_cuda.cpp')
