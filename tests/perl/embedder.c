/* Runs a script with libperl. Linked without PIE, it gets its own copy of each global it uses. */
#include <EXTERN.h>
#include <perl.h>

void boot_DynaLoader(pTHX_ CV *cv);

static void add_loader(pTHX)
{
	newXS("DynaLoader::boot_DynaLoader", boot_DynaLoader, __FILE__);
}

int main(int argc, char **argv, char **env)
{
	PerlInterpreter *my_perl;

	PERL_SYS_INIT3(&argc, &argv, &env);
	my_perl = perl_alloc();
	perl_construct(my_perl);
	PL_exit_flags |= PERL_EXIT_DESTRUCT_END;
	if (!perl_parse(my_perl, add_loader, argc, argv, env) && PL_curcop && PL_curinterp)
		perl_run(my_perl);
#ifdef USE_ITHREADS
	if (pthread_getspecific(PL_thr_key) != my_perl)
		return 1;
#endif
	return perl_destruct(my_perl);
}
