/* The native methods of Points.java. JNI's table is indexed by hand, so no JDK is needed to build
 * it. */
#include <sys/syscall.h>
#include <unistd.h>

#define GET_OBJECT_CLASS 31
#define GET_METHOD_ID 33
#define CALL_VOID_METHOD 61

typedef void *(*jni_function)(void *env, void *object, ...);

int Java_Points_gettid(void);
void Java_Points_act(void *env, void *class, unsigned char waits);
void Java_Points_callBack(jni_function **env, void *class, void *task);

int Java_Points_gettid(void)
{
	return (int)syscall(SYS_gettid);
}

void Java_Points_act(void *env, void *class, unsigned char waits)
{
	(void)env;
	(void)class;
	if (!waits)
		getppid();
	else
		for (;;)
			pause();
}

void Java_Points_callBack(jni_function **env, void *class, void *task)
{
	class = (*env)[GET_OBJECT_CLASS](env, task);
	(*env)[CALL_VOID_METHOD](env, task, (*env)[GET_METHOD_ID](env, class, "run", "()V"));
}
