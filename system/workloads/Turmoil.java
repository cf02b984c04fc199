import java.io.InputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;

/**
 * Does at once all that is hard on a JVMTI agent, and ends in the middle of it. It prints nothing.
 *
 * <p>Usage: {@code java Turmoil MILLISECONDS return|exit|halt|wait [exhaust]}. It unloads classes
 * that have allocated, starts and ends threads, has virtual threads contend (JDK 21 on), and
 * overflows stacks. With {@code exhaust} it also fills the heap, again and again.
 */
public final class Turmoil {
    private static final Object LOCK = new Object();
    static volatile Object sink;

    /** Each loader defines this anew. */
    public static final class Passing implements Runnable {
        public static volatile Object made;

        @Override
        public void run() {
            for (int count = 0; count < 200; count++) {
                made = new Passing[1000];
                made = new Passing();
            }
        }
    }

    private static final class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) {
            return defineClass(null, bytes, 0, bytes.length);
        }
    }

    interface Step {
        void take() throws Exception;
    }

    static void allocate() {
        for (int count = 0; count < 50; count++) {
            sink = new byte[ThreadLocalRandom.current().nextInt(8000)];
        }
    }

    static void overflow() {
        sink = new long[16];
        overflow();
    }

    static void exhaust() {
        List<byte[]> hoard = new ArrayList<>();
        while (true) {
            hoard.add(new byte[100_000]);
        }
    }

    static void contend() {
        allocate();
        synchronized (LOCK) {
            LockSupport.parkNanos(300_000);
        }
    }

    /** Any thread can be the one that finds the heap full, or a class that could not start for that. */
    static void repeat(long pauseMs, Step step) {
        Thread thread = new Thread(() -> {
            while (true) {
                try {
                    Thread.sleep(pauseMs);
                    step.take();
                } catch (Exception | VirtualMachineError | LinkageError expected) {
                    Thread.onSpinWait();
                }
            }
        });
        thread.setDaemon(true);
        thread.start();
    }

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> { });
        long milliseconds = Long.parseLong(args[0]);
        boolean exits = args[1].equals("exit");
        boolean halts = args[1].equals("halt");
        long rest = args[1].equals("wait") ? Long.MAX_VALUE : 0;
        // What an exit needs must be loaded while there is still room for it.
        Runtime runtime = Runtime.getRuntime();
        runtime.removeShutdownHook(new Thread());
        Class.forName("java.lang.Shutdown");
        byte[] passing;
        try (InputStream file = Turmoil.class.getResourceAsStream("Turmoil$Passing.class")) {
            passing = file.readAllBytes();
        }
        repeat(1, () -> ((Runnable) new Loader().define(passing).getConstructor().newInstance()).run());
        repeat(1, () -> {
            Thread brief = new Thread(Turmoil::allocate);
            brief.setDaemon(true);
            brief.start();
            brief.join();
        });
        repeat(20, Turmoil::overflow);
        repeat(150, System::gc);
        if (Runtime.version().feature() >= 21) {
            var virtual = (Executor) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
            Semaphore room = new Semaphore(16);
            repeat(0, () -> {
                room.acquire();
                virtual.execute(() -> {
                    try {
                        contend();
                    } finally {
                        room.release();
                    }
                });
            });
        }
        if (args.length > 2) {
            repeat(100, Turmoil::exhaust);
        }
        while (true) {
            try {
                Thread.sleep(milliseconds);
                Thread.sleep(rest);
                break;
            } catch (OutOfMemoryError expected) {
                milliseconds = 0;
            }
        }
        if (halts) {
            runtime.halt(0);
        } else if (exits) {
            runtime.exit(0);
        }
    }
}
