/* Under --disable-bpf, this stands in for kernel.c and for the commands that need BPF. */
#include "commands.h"
#include "kernel.h"

static const struct deltac_error absent = {
	.code = DELTAC_INVALID,
	.cause = "this deltac was built without BPF (--disable-bpf)",
};

const struct layout *kernel_layout_named(const char *name)
{
	(void)name;
	exit(status_of(print_error("--layout", &absent)));
}

struct registry *kernel_open(const struct options *options)
{
	print_error(options->pins.dir, &absent);
	return NULL;
}

void kernel_close(struct registry **registry)
{
	(void)registry;
}

bool kernel_read_table(struct registry *registry, const char *name, struct table *table)
{
	(void)registry, (void)table;
	return print_error(name, &absent);
}

bool kernel_compare(struct registry *registry, const struct blob *blob, struct verdict *verdict,
		    struct deltac_error *err)
{
	(void)registry, (void)blob, (void)verdict;
	*err = absent;
	return false;
}

bool kernel_list_for_gc(const struct options *options, struct registry **registry, struct gc *gc)
{
	(void)registry, (void)gc;
	return !options_name_pins(options) || print_error(options->pins.dir, &absent);
}

bool kernel_unload_for_gc(struct registry *registry, struct gc *gc)
{
	(void)registry, (void)gc;
	return true;
}

#define ABSENT(command_name)                                                             \
	{                                                                                \
		.name = (command_name), .summary = "Not in this build, which lacks BPF", \
		.refusal = &absent                                                       \
	}

const struct command command_list = ABSENT("list"), command_load = ABSENT("load"),
		     command_profile = ABSENT("profile"), command_unload = ABSENT("unload"),
		     command_watch = ABSENT("watch"), command_wrap = ABSENT("wrap");
