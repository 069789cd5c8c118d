// Notes the JVM's own stack trace at each point; see tests/harness/runtimes.py.
// Usage: java Points LIBRARY ROUNDS call|wait

import java.lang.StackWalker.Option;
import java.util.*;
import java.util.concurrent.Semaphore;
import java.util.stream.*;

public class Points {
    static native int gettid();
    static native void act(boolean waits);
    static native void callBack(Runnable task);

    static final List<String> seen = Collections.synchronizedList(new ArrayList<>());
    static final Semaphore arrived = new Semaphore(0);
    static volatile boolean waits, isArmed;

    static String text(StackWalker.StackFrame frame) {
        // Before 15, the address after a lambda's class is no part of its name.
        String owner = Runtime.version().feature() < 15 ? frame.getClassName().split("/")[0]
                                                        : frame.getClassName();
        String name = (owner + "." + frame.getMethodName()).chars()
            .mapToObj(unit -> String.format("\\u%04x", unit)).collect(Collectors.joining());
        return String.format("[\"%s\",\"%s\",%d]", name,
                             Objects.toString(frame.getFileName(), "[unknown]"),
                             Math.max(frame.getLineNumber(), 0));
    }

    static boolean note() {
        String frames = StackWalker.getInstance(Option.SHOW_HIDDEN_FRAMES)
            .walk(all -> all.skip(1).map(Points::text).collect(Collectors.joining(",")));
        seen.add("[" + gettid() + ",[[\"Points.act\",\"Points.java\",0]," + frames + "]]");
        arrived.release();
        return waits;
    }

    static int rounds;
    static void point() { if (isArmed) act(note()); else rounds++; }

    static int recursion(int depth) { if (depth > 0) return recursion(depth - 1) + 1; point(); return 0; }
    static void inner() { point(); }
    static void middle() { inner(); }
    static synchronized void locked() { middle(); }
    static void größe𝒳() { point(); }
    static void many(long a, long b, long c, long d, long e, long f, long g, long h, long i) { point(); }

    static void handlers() {
        try {
            try {
                throw new IllegalStateException();
            } finally {
                point();
            }
        } catch (IllegalStateException error) {
            point();
        }
    }

    static void reflected() {
        try {
            Points.class.getDeclaredMethod("inner").invoke(null);
        } catch (ReflectiveOperationException error) {
            throw new Error(error);
        }
    }

    public static void main(String[] arguments) throws Exception {
        List<Runnable> scenes = List.of(
            () -> recursion(100), Points::locked, Points::größe𝒳, () -> many(1, 2, 3, 4, 5, 6, 7, 8, 9),
            () -> callBack(() -> callBack(Points::middle)), Points::reflected,
            () -> IntStream.range(0, 1).boxed().map(n -> recursion(n)).forEach(n -> {}),
            Points::handlers);
        System.load(arguments[0]);
        waits = arguments[2].equals("wait");
        // The first armed round deoptimises what has been compiled. It is compiled again for the last.
        for (int pass = 0; pass < (waits ? 1 : 2); pass++) {
            isArmed = false;
            for (int round = Integer.parseInt(arguments[1]); round > 0; round--)
                scenes.forEach(Runnable::run);
            isArmed = true;
            for (Runnable scene : scenes) {
                if (!waits) {
                    scene.run();
                    continue;
                }
                Thread thread = new Thread(scene);
                thread.setDaemon(true);
                thread.start();
                arrived.acquire();
            }
        }
        Thread.sleep(waits ? 100 : 0);
        System.out.println(seen);
        System.in.read();
    }
}
