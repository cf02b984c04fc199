import java.lang.invoke.MethodHandles;
import java.util.Arrays;
import java.util.SplittableRandom;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;

/**
 * The standard load: 16 busy threads that allocate from 2,000 stacks of about 40 frames, chosen by
 * Zipf's law, and from 200 classes, a third of them arrays.
 *
 * <p>Usage: {@code java -XX:TLABSize=64k -XX:-ResizeTLAB Standard [threads=16] [spin=400] [restMs=0]}.
 * The TLAB size, the arithmetic between allocations and the rest after each thousand set the rate of
 * samples. For each line on standard input it prints the operations so far and the time, and it
 * exits when that closes.
 */
public final class Standard {
    private static final int STACKS = 2000;
    private static final int CLASSES = 200;

    /** Each copy of this class is a class of its own. */
    public static final class Item implements Maker {
        long first;
        long second;

        @Override
        public Object make(int length) {
            return length == 0 ? new Item() : new Item[length];
        }
    }

    public interface Maker {
        Object make(int length);
    }

    private static final Maker[] MAKERS = new Maker[CLASSES];
    private static final double[] CUMULATIVE = new double[STACKS];
    private static final LongAdder OPERATIONS = new LongAdder();

    static final class Worker extends Thread {
        final Object[] sink = new Object[64];
        private final SplittableRandom random;
        private final int spin;
        private final long restNanos;
        long checksum;

        Worker(int id, int spin, long restMs) {
            super("standard-" + id);
            this.random = new SplittableRandom(id);
            this.spin = spin;
            this.restNanos = restMs * 1_000_000;
            setDaemon(true);
        }

        @Override
        public void run() {
            while (true) {
                for (int i = 0; i < 1000; i++) {
                    int found = Arrays.binarySearch(CUMULATIVE, random.nextDouble() * CUMULATIVE[STACKS - 1]);
                    int stack = found < 0 ? -found - 1 : found;
                    sink[32] = left(36, stack, stack);
                    for (int step = 0; step < spin; step++) {
                        checksum = checksum * 6364136223846793005L + (checksum >>> 29) + 1;
                    }
                }
                OPERATIONS.add(1000);
                LockSupport.parkNanos(restNanos);
            }
        }

        private Object left(int depth, int path, int stack) {
            return depth == 0 ? allocate(stack)
                    : (path & 1) == 0 ? left(depth - 1, path >>> 1, stack) : right(depth - 1, path >>> 1, stack);
        }

        private Object right(int depth, int path, int stack) {
            return depth == 0 ? allocate(stack)
                    : (path & 1) == 0 ? left(depth - 1, path >>> 1, stack) : right(depth - 1, path >>> 1, stack);
        }

        private Object allocate(int stack) {
            int kind = stack % CLASSES;
            return MAKERS[kind].make(kind % 3 == 2 ? 1 + random.nextInt(100) : 0);
        }
    }

    /** Defines {@code Standard$Item} again under a name of the same length, such as {@code Standard$I017}. */
    private static Maker copyOfItem(byte[] original, int number) throws ReflectiveOperationException {
        var latin1 = java.nio.charset.StandardCharsets.ISO_8859_1;
        String renamed = new String(original, latin1).replace("Standard$Item", String.format("Standard$I%03d", number));
        Class<?> copy = MethodHandles.lookup().defineClass(renamed.getBytes(latin1));
        return (Maker) copy.getConstructor().newInstance();
    }

    public static void main(String[] args) throws Exception {
        int threads = args.length > 0 ? Integer.parseInt(args[0]) : 16;
        int spin = args.length > 1 ? Integer.parseInt(args[1]) : 400;
        long restMs = args.length > 2 ? Long.parseLong(args[2]) : 0;
        byte[] item;
        try (var stream = Standard.class.getResourceAsStream("Standard$Item.class")) {
            item = stream.readAllBytes();
        }
        for (int kind = 0; kind < CLASSES; kind++) {
            MAKERS[kind] = copyOfItem(item, kind);
        }
        for (int rank = 0; rank < STACKS; rank++) {
            CUMULATIVE[rank] = (rank == 0 ? 0 : CUMULATIVE[rank - 1]) + 1.0 / (rank + 1);
        }
        for (int id = 0; id < threads; id++) {
            new Worker(id, spin, restMs).start();
        }
        var input = new java.io.BufferedReader(new java.io.InputStreamReader(System.in));
        while (input.readLine() != null) {
            System.out.println("{\"operations\":" + OPERATIONS.sum() + ",\"nanos\":" + System.nanoTime() + "}");
        }
    }
}
