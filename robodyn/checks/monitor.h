/* The monitor, for a sample every ${NAME}_PERIOD seconds. It is no certified safety function. */
#define ${NAME}_PERIOD ${period}

/* The bits of a verdict's reasons and warnings. With the first two, its numbers are NaN. */
enum {
    ${NAME}_STARTING = 1,   /* the filter's window is not yet full */
    ${NAME}_BAD_SAMPLE = 2, /* it is not finite, or has no finite prediction */
    ${NAME}_NOVELTY = 4,
    ${NAME}_LIMITS = 8,
    ${NAME}_ANOMALIES = 16,
    ${NAME}_COVERAGE = 32   /* the samples do not show the real motion */
};

/* About the sample `delay` seconds before the latest. `anomalous` and `beyond_limits` also cover the later ones. */
typedef struct {
    double delay, novelty;
    double mean[${NAME}_JOINTS], std[${NAME}_JOINTS]; /* of the predicted effort */
    double error[${NAME}_JOINTS];                     /* the measured effort less the predicted one */
    double risk[${NAME}_JOINTS];                      /* the probability of exceeding the effort limit */
    double sample[4][${NAME}_JOINTS];                 /* its q, qd, qdd and tau, after the filter */
    unsigned char anomalous[${NAME}_JOINTS], inconsistent[${NAME}_JOINTS], beyond_limits[${NAME}_JOINTS];
    unsigned char reasons, warnings;
} ${name}_verdict;

/* The monitor's whole memory. It holds no pointer, so it may be copied. Its fields are private. */
typedef struct {
    double checks[${state_size}];
    double window[${window}][4][${NAME}_JOINTS]; /* a ring of q, q without its wraps, qd and tau */
    double recent[${recent}][3][${NAME}_JOINTS], one_joint[${recent}][3]; /* a ring of q, qd and tau */
    double block_start[${NAME}_JOINTS], block[3][${NAME}_JOINTS], last_block[3][${NAME}_JOINTS];
    double parked[${NAME}_JOINTS], parked_novelty, stuck[${NAME}_JOINTS];
    double errors[${taps}][${NAME}_JOINTS]; /* the observer's ring */
    int filtering, window_end, filled, with_velocity, unjudged, has_parked;
    int errors_end, has_errors, observes_velocities, alarm_left[${NAME}_JOINTS], in_alarm[${NAME}_JOINTS];
    int has_recent, recent_end, held[${NAME}_JOINTS], frozen[${NAME}_JOINTS], drifting[${NAME}_JOINTS];
    int block_filtered, block_samples, block_signals, last_block_signals;
} ${name}_monitor;

/* Call init once, and reset after a pause in the samples. */
void ${name}_monitor_init(${name}_monitor *monitor);
void ${name}_monitor_reset(${name}_monitor *monitor);

/* Judges the next sample. Pass NULL as qdd, or as both qd and qdd, to have them computed. Returns the reasons,
   which are 0 if all is well. */
int ${name}_monitor_step(${name}_monitor *monitor, const double *q, const double *qd, const double *qdd,
                         const double *tau, ${name}_verdict *verdict);
