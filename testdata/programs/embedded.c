/*
 * embedded FILE OFFSET...: maps the library at each offset of the file, as Android's loader does,
 * and calls through their entry points. It then calls probed() for each line of standard input,
 * and computes for a while at its end.
 */
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "frames.h"

static char **offsets;
static int file;

FRAME void probed(void)
{
	STAY;
}

FRAME void serve(void)
{
	char line[8];

	for (say_ready(); read(STDIN_FILENO, line, sizeof(line)) > 0; say_ready())
		probed();
	spin(200);
	STAY;
}

FRAME char *load(long offset)
{
	char *base = mmap(NULL, 1 << 16, PROT_READ, MAP_PRIVATE, file, offset);
	const Elf64_Ehdr *header = (void *)base;
	const Elf64_Phdr *segment = (void *)(base + header->e_phoff);

	for (int i = 0; i < header->e_phnum; i++, segment++)
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
		    mmap(base + segment->p_vaddr, segment->p_filesz, PROT_READ | PROT_EXEC,
			 MAP_PRIVATE | MAP_FIXED, file,
			 offset + (long)segment->p_offset) == MAP_FAILED)
			err(1, "cannot map");
	return base + header->e_entry;
}

FRAME void next(void)
{
	if (*offsets)
		((void (*)(void (*)(void)))load(strtol(*offsets++, NULL, 0)))(next);
	else
		serve();
	STAY;
}

int main(int argc, char **argv)
{
	if (argc < 3 || (file = open(argv[1], O_RDONLY)) < 0)
		errx(2, "usage: embedded FILE OFFSET...");
	offsets = argv + 2;
	next();
	return 0;
}
