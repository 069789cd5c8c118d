RELEASE ?= 1
flags = -O2 -g -ffile-prefix-map=$(CURDIR)=. -DRELEASE=$(RELEASE) -Wl,--build-id
link = -L. -ltoy -Wl,-rpath,'$$ORIGIN'

all: program debug-frame

libtoy.so: library.c
	$(CC) $(flags) -shared -fPIC $< -o $@

program: program.c libtoy.so
	$(CC) $(flags) $< $(link) -o $@

debug-frame: program.c libtoy.so
	$(CC) $(flags) -fno-asynchronous-unwind-tables $< $(link) -o $@

install: all
	install -D -t $(DESTDIR)/usr/lib/toy libtoy.so program debug-frame
