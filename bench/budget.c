/*
 * budget OBJECT [PATTERN]: loads each program of budget.bpf.c alone, or each whose name matches,
 * and attaches none. Prints the name of each that the verifier accepts, and the instructions that
 * it processed.
 */
#include <bpf/libbpf.h>
#include <err.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define FIELD "verified_insns:"

/* struct bpf_prog_info has it too, but only in the headers of Linux 5.16 and later. */
static unsigned long verified_insns(int fd)
{
	char text[1024] = "", path[64];
	const char *found;
	FILE *info;

	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", fd);
	info = fopen(path, "re");
	if (!info || !fread(text, 1, sizeof(text) - 1, info) || !(found = strstr(text, FIELD)))
		errx(1, "%s has no " FIELD, path);
	fclose(info);
	return strtoul(found + strlen(FIELD), NULL, 10);
}

/* Returns false if the object has no program with that number. */
static bool try_program(const char *path, const char *pattern, int number)
{
	struct bpf_object *object = bpf_object__open(path);
	struct bpf_program *chosen = NULL, *program;

	if (!object)
		err(1, "%s", path);
	bpf_object__for_each_program(program, object)
	{
		if (fnmatch(pattern, bpf_program__name(program), 0) == 0 && !number--)
			chosen = program;
		bpf_program__set_autoload(program, program == chosen);
	}
	if (chosen && bpf_object__load(object) == 0)
		printf("%s %lu\n", bpf_program__name(chosen),
		       verified_insns(bpf_program__fd(chosen)));
	bpf_object__close(object);
	return chosen;
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: budget OBJECT [PATTERN]");
	libbpf_set_print(NULL);
	for (int i = 0; try_program(argv[1], argc > 2 ? argv[2] : "*", i); i++)
		continue;
	return 0;
}
