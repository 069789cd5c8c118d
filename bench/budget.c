/*
 * budget OBJECT: loads each program of budget.bpf.c alone, and attaches none. Prints the name
 * of each that the verifier accepts, and the instructions that it processed.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>

/* Returns false if the object has no program with that number. */
static bool try_program(const char *path, int number)
{
	struct bpf_object *object = bpf_object__open(path);
	struct bpf_program *chosen = NULL, *program;
	struct bpf_prog_info info = { 0 };

	if (!object)
		err(1, "%s", path);
	bpf_object__for_each_program(program, object)
	{
		bpf_program__set_autoload(program, !number);
		if (!number--)
			chosen = program;
	}
	if (chosen && bpf_object__load(object) == 0 &&
	    bpf_obj_get_info_by_fd(bpf_program__fd(chosen), &info, &(__u32){ sizeof(info) }) == 0)
		printf("%s %u\n", bpf_program__name(chosen), info.verified_insns);
	bpf_object__close(object);
	return chosen;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: budget OBJECT");
	libbpf_set_print(NULL);
	for (int i = 0; try_program(argv[1], i); i++)
		continue;
	return 0;
}
