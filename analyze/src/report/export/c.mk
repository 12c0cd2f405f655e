# `make run` builds and runs it. DEVICE=N picks another device, and TOLERANCE=1e-5 lets floats differ.
CFLAGS ?= -O1 -g -Wall
LDLIBS += -lOpenCL -lm

repro: repro.c

run: repro
	./repro

clean:
	rm -f repro

.PHONY: run clean
