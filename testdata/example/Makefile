HIPCC ?= hipcc
GPUS ?= gfx90a
FLAGS = -fgpu-rdc -O3 --offload-arch=$(GPUS)

prog: main.o libfft.a
	$(HIPCC) $(FLAGS) main.o -Wl,libfft.a -o $@

libfft.a: fft.o
	ar rcs $@ $^

%.o: %.cc fft.h
	$(HIPCC) $(FLAGS) -c $<
