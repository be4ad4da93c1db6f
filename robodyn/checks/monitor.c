/* The monitor's memory of past samples, and the order of its checks. Python's Monitor runs this code too.

   Each check itself is traced from the NumPy code of the offline check: see monitor_program.py, which defines the
   functions and macros that are used here. `k` is their table of settings. */

#include <string.h>

#define JOINTS ${NAME}_JOINTS
#define EACH_JOINT for (int j = 0; j < JOINTS; j++)

typedef double per_joint[JOINTS];
typedef ${name}_monitor memory;

struct watched_model {
    const double *settings;
    const float *familiar; /* for each familiar state: where its pose lies (2 * JOINTS), its qd and its qdd */
    const float *weights;
    /* From q, qd and qdd to the mean, the std, its two parts and the variance ratio. Returns whether they are finite. */
    int (*predict)(const float *weights, const double *state, double *outputs);
    double novelty_threshold;
    int familiar_count;
};

/* By their bits, because -ffast-math would let a NaN through. */
static int all_below(const double *values, int count, double bound)
{
    uint64_t bits, most;
    memcpy(&most, &bound, sizeof most);
    for (int i = 0; i < count; i++) {
        memcpy(&bits, values + i, sizeof bits);
        if ((bits << 1) >> 1 >= most) return 0;
    }
    return 1;
}

/* Adds a sample to the window that all filters share. */
static void remember(const double *k, memory *m, const double *q, const double *qd, const double *tau)
{
    per_joint *last = m->window[m->window_end], unwrapped;
    unwrap(k, m->checks, q, last[1], unwrapped);
    m->window_end = (m->window_end + 1) % WINDOW;
    per_joint *row = m->window[m->window_end];
    EACH_JOINT {
        row[0][j] = q[j];
        row[1][j] = m->filled ? unwrapped[j] : q[j];
        row[2][j] = qd ? qd[j] : 0;
        row[3][j] = tau[j];
    }
    m->filled += m->filled < WINDOW;
    m->with_velocity = qd ? m->with_velocity + (m->with_velocity < WINDOW) : 0;
}

/* Applies a WindowFilter: gives q, qd, qdd and tau of the sample `lag` steps back, or returns 0 if it is too early. */
static int filtered_sample(const memory *m, const double *weights, int size, int lag, int measured, double *result)
{
    if (m->filled < size) return 0;
    const per_joint *then = m->window[(m->window_end + WINDOW - lag) % WINDOW];
    const double *w = weights + (measured ? 3 * size : 0);
    per_joint velocity = {0}, acceleration = {0}, effort = {0};
    for (int i = 0, at = m->window_end; i < size; i++, at = at ? at - 1 : WINDOW - 1) {
        const per_joint *row = m->window[at];
        EACH_JOINT {
            const double x = measured ? row[2][j] : row[1][j] - then[1][j];
            velocity[j] += w[i] * x;
            acceleration[j] += w[size + i] * x;
            effort[j] += w[2 * size + i] * row[3][j];
        }
    }
    EACH_JOINT {
        result[j] = then[0][j];
        result[JOINTS + j] = velocity[j];
        result[2 * JOINTS + j] = acceleration[j];
        result[3 * JOINTS + j] = effort[j];
    }
    return 1;
}
#define FILTERED(FILTER, measured, result) filtered_sample(m, FILTER, FILTER##_SIZE, FILTER##_LAG, measured, result)

#if DETECTORS
/* The momentum observer, on the latest samples. Its alarm lasts until the delayed verdict has seen the cause. */
static void observe(const struct watched_model *model, memory *m)
{
    const double *k = model->settings;
    double quick[4 * JOINTS], calm[4 * JOINTS], of_quick[4 * JOINTS + 1], of_calm[4 * JOINTS + 1];
    per_joint filtered[DETECTORS] = {{0}}, beyond;
    EACH_JOINT m->alarm_left[j] -= m->alarm_left[j] > 0;
    /* Positions are noisier than velocities, so it starts afresh when they take over, and stays with them. */
    if (m->observes_velocities && !m->with_velocity) m->observes_velocities = m->has_errors = 0;
    int sound = FILTERED(QUICK, m->observes_velocities, quick) && FILTERED(CALM, m->observes_velocities, calm);
    if (sound) {
        memcpy(calm, quick, 2 * sizeof(per_joint));
        sound = model->predict(model->weights, quick, of_quick) && model->predict(model->weights, calm, of_calm);
    }
    if (!sound) {
        m->has_errors = 0;
        return;
    }
    if (!m->has_errors) restart_levels(k, m->checks);
    m->errors_end = (m->errors_end + 1) % TAPS;
    EACH_JOINT m->errors[m->errors_end][j] = quick[3 * JOINTS + j] - of_quick[j];
    m->has_errors += m->has_errors < TAPS;
    if (m->has_errors < TAPS) return;

    for (int i = 0, at = m->errors_end; i < TAPS; i++, at = at ? at - 1 : TAPS - 1)
        for (int d = 0; d < DETECTORS; d++)
            EACH_JOINT filtered[d][j] += DETECTOR_WEIGHTS[(d * TAPS + i) * JOINTS + j] * m->errors[at][j];
    beyond_thresholds(k, m->checks, (const double *)filtered, of_calm + JOINTS, quick + JOINTS, beyond);
    EACH_JOINT if (beyond[j] != 0 && !m->alarm_left[j]) m->alarm_left[j] = (int)ALARM_SAMPLES;
}
#else
#define observe(model, m) (void)0
#endif

/* Counts how long each position has repeated, and asks the freeze test when that becomes long enough. */
static void find_frozen(const double *k, memory *m, const double *latest)
{
    for (int i = 0; !m->has_recent && i < RECENT; i++) memcpy(m->recent[i], latest, sizeof m->recent[i]);
    const double *before = m->recent[m->recent_end][0];
    m->has_recent = 1;
    m->recent_end = (m->recent_end + 1) % RECENT;
    memcpy(m->recent[m->recent_end], latest, sizeof m->recent[0]);
    EACH_JOINT {
        if (latest[j] != before[j]) m->held[j] = m->frozen[j] = 0;
        else if (m->held[j] < FROZEN_AFTER && ++m->held[j] == FROZEN_AFTER) {
            double frozen;
            for (int i = 0; i < RECENT; i++)
                for (int signal = 0; signal < 3; signal++)
                    m->one_joint[i][signal] = m->recent[(m->recent_end + 1 + i) % RECENT][signal][j];
            stopped_in_motion(k, m->checks, (const double *)m->one_joint, &frozen);
            m->frozen[j] = frozen != 0;
        }
    }
}

/* After a lost sample. A frozen joint stays frozen. */
static void interrupt_blocks(const double *k, memory *m)
{
    restart_drift_test(k, m->checks);
    m->block_samples = m->last_block_signals = 0;
    EACH_JOINT m->drifting[j] = 0;
}

/* The drift test sees the means of BLOCK samples, which keep the relation of a signal and its derivative.
   `state` has so many of q, qd and qdd. */
static void find_drifting(const double *k, memory *m, const double *state, int signals)
{
    per_joint unwrapped, drifting;
    if (!m->block_samples) {
        memcpy(m->block_start, state, sizeof m->block_start);
        memset(m->block, 0, sizeof m->block);
    }
    if (!m->block_samples || signals < m->block_signals) m->block_signals = signals;
    unwrap(k, m->checks, state, m->block_start, unwrapped);
    for (int signal = 0; signal < signals; signal++)
        EACH_JOINT m->block[signal][j] += (signal ? state[signal * JOINTS + j] : unwrapped[j]) / BLOCK;
    if (++m->block_samples < BLOCK) return;
    if (m->last_block_signals) {
        const int all = m->last_block_signals == 3 && m->block_signals == 3;
        (all ? drift_of_three : drift_of_two)(k, m->checks, (const double *)m->last_block, (const double *)m->block, drifting);
        EACH_JOINT m->drifting[j] = drifting[j] != 0;
    }
    memcpy(m->last_block, m->block, sizeof m->block);
    m->last_block_signals = m->block_signals;
    m->block_samples = 0;
}

/* As if the robot moved like the familiar states whose poses are nearest. It is kept while the pose stays. */
static double novelty_of_rest(const struct watched_model *model, memory *m, const double *q)
{
    const double *k = model->settings;
    int moved = !m->has_parked;
    EACH_JOINT moved |= fabs(q[j] - m->parked[j]) > RESOLUTION[j];
    if (!moved) return m->parked_novelty;
    memcpy(m->parked, q, sizeof m->parked);
    m->has_parked = 1;
    m->parked_novelty = 1e300;

    double place[2 * JOINTS], logged, state[3 * JOINTS], outputs[4 * JOINTS + 1], distances[NEIGHBOURS];
    const float *nearest[NEIGHBOURS];
    place_pose(k, m->checks, q, place, &logged);
    if (logged == 0) return m->parked_novelty;
    for (int n = 0; n < NEIGHBOURS; n++) distances[n] = 1e300, nearest[n] = model->familiar;
    for (int i = 0; i < model->familiar_count; i++) {
        const float *each = model->familiar + 4 * JOINTS * i;
        double distance = 0;
        EACH_JOINT {
            const double a = each[j] - place[j], b = each[JOINTS + j] - place[JOINTS + j];
            distance += a * a + b * b;
        }
        for (int n = NEIGHBOURS - 1; n >= 0 && distance < distances[n]; n--) {
            if (n + 1 < NEIGHBOURS) distances[n + 1] = distances[n], nearest[n + 1] = nearest[n];
            distances[n] = distance, nearest[n] = each;
        }
    }
    memcpy(state, q, sizeof m->parked);
    for (int n = 0; n < NEIGHBOURS; n++) {
        for (int i = JOINTS; i < 3 * JOINTS; i++) state[i] = nearest[n][JOINTS + i];
        if (!model->predict(model->weights, state, outputs)) continue;
        const double novelty = outputs[4 * JOINTS] / model->novelty_threshold;
        if (novelty < m->parked_novelty) m->parked_novelty = novelty;
    }
    return m->parked_novelty;
}

/* Fills in the verdict's numbers for q, qd, qdd and tau, and returns what was found. An anomaly counts once it has
   lasted for `wait` samples. */
static int judged(const struct watched_model *model, memory *m, const double *sample, int wait, ${name}_verdict *verdict)
{
    const double *k = model->settings;
    double moments[4 * JOINTS + 1], resting, novel, risky = 0;
    per_joint anomalous;
    if (!model->predict(model->weights, sample, moments)) return ${NAME}_BAD_SAMPLE;

    verdict->novelty = moments[4 * JOINTS] / model->novelty_threshold;
    is_resting(k, m->checks, sample + JOINTS, &resting);
    if (verdict->novelty > 1 && resting != 0) verdict->novelty = fmin(verdict->novelty, novelty_of_rest(model, m, sample));
    add_novelty_evidence(k, m->checks, &verdict->novelty, &novel);
    EACH_JOINT verdict->risk[j] = 0;
    if (EFFORTS_LIMITED != 0) risk_of_row(k, m->checks, moments, verdict->risk, &risky);
    detect_anomalies(k, m->checks, sample, moments, verdict->error, anomalous);
    find_stuck(k, m->checks, sample, moments, m->stuck);

    int found = (novel != 0) * ${NAME}_NOVELTY | (risky != 0) * ${NAME}_LIMITS;
    memcpy(verdict->sample, sample, sizeof verdict->sample);
    EACH_JOINT {
        verdict->mean[j] = moments[j];
        verdict->std[j] = moments[JOINTS + j];
        m->in_alarm[j] = anomalous[j] != 0 ? m->in_alarm[j] + (m->in_alarm[j] <= wait) : 0;
        verdict->anomalous[j] = m->in_alarm[j] > wait;
    }
    return found;
}

static void forget_samples(const double *k, memory *m)
{
    restart_evidence(k, m->checks);
    interrupt_blocks(k, m);
    m->filled = m->with_velocity = m->filtering = m->has_recent = 0;
    m->observes_velocities = OBSERVES_VELOCITIES != 0;
    EACH_JOINT m->stuck[j] = m->held[j] = m->frozen[j] = m->in_alarm[j] = m->alarm_left[j] = 0;
}

static void start_watching(const double *k, memory *m)
{
    memset(m, 0, sizeof *m);
    memcpy(m->checks, FIRST_STATE, sizeof m->checks);
    forget_samples(k, m);
}

static int watch(const struct watched_model *model, memory *m, const double *q, const double *qd, const double *qdd,
                 const double *tau, ${name}_verdict *verdict)
{
    const unsigned mode = flush_denormals();
    const double *k = model->settings;
    double given[4 * JOINTS], late[4 * JOINTS], latest[3 * JOINTS], exceeded[3 * JOINTS] = {0};
    int found = ${NAME}_BAD_SAMPLE;
    if (OWN_ACCELERATIONS != 0 && qd) qdd = 0;
    if (LATE_VELOCITIES != 0 && !qdd) qd = 0;
    EACH_JOINT {
        given[j] = latest[j] = q[j];
        given[JOINTS + j] = latest[JOINTS + j] = qd ? qd[j] : 0;
        given[2 * JOINTS + j] = qdd ? qdd[j] : 0;
        given[3 * JOINTS + j] = latest[2 * JOINTS + j] = tau[j];
    }
    if (all_below(given, 4 * JOINTS, LARGEST_SIGNAL) && (qd || !qdd)) {
        m->filtering |= !qdd; /* from then on also with accelerations, which may come and go */
        if (m->filtering) {
            remember(k, m, q, qd, tau);
            observe(model, m);
        }
        /* Measured velocities are used only while the whole window has them. */
        const int ready = FILTERED(LATE, m->with_velocity >= LATE_SIZE, late);
        if (!qd && ready) EACH_JOINT latest[JOINTS + j] = late[JOINTS + j];
        if (m->block_filtered != !qd) m->block_samples = m->last_block_signals = 0;
        m->block_filtered = !qd;
        if (qd || ready) find_drifting(k, m, qd ? given : late, qdd ? 3 : 2);
        find_frozen(k, m, latest);
        find_exceeded(k, m->checks, latest, exceeded); /* this needs no delay */
        /* The filter may pass more ripple than the fit's did. Briefer errors are the observer's, which has measured it. */
        if (qdd) found = judged(model, m, given, 0, verdict);
        else found = ready ? judged(model, m, late, (int)BRIEF_SAMPLES, verdict) : (int)${NAME}_STARTING;
    }
    if (found == ${NAME}_BAD_SAMPLE) { /* the filter starts again, but the evidence of an anomaly stays */
        m->filled = m->with_velocity = 0;
        interrupt_blocks(k, m);
    }

    const int unjudged = found & (${NAME}_STARTING | ${NAME}_BAD_SAMPLE);
    verdict->delay = qdd && !unjudged ? 0 : DELAY;
    if (unjudged) verdict->novelty = NAN;
    /* Loops ignore "starting", so it must not last. Not even a reset forgets this count. */
    m->unjudged = unjudged ? m->unjudged + (m->unjudged <= 2 * LATE_SIZE) : 0;
    if ((m->unjudged > 2 * LATE_SIZE && unjudged == ${NAME}_STARTING) || TOO_SLOW != 0) found |= ${NAME}_COVERAGE;
    EACH_JOINT {
        if (unjudged) {
            verdict->mean[j] = verdict->std[j] = verdict->error[j] = verdict->risk[j] = NAN;
            for (int signal = 0; signal < 4; signal++) verdict->sample[signal][j] = NAN;
            verdict->anomalous[j] = 0;
        }
        verdict->anomalous[j] |= m->alarm_left[j] > 0;
        found |= verdict->anomalous[j] * ${NAME}_ANOMALIES;
        if (exceeded[2 * JOINTS + j] != 0) verdict->risk[j] = 1;
        verdict->beyond_limits[j] = exceeded[j] + exceeded[JOINTS + j] + exceeded[2 * JOINTS + j] != 0;
        verdict->inconsistent[j] = unjudged != ${NAME}_BAD_SAMPLE && (m->frozen[j] || m->drifting[j] || m->stuck[j] != 0);
        found |= verdict->beyond_limits[j] * ${NAME}_LIMITS | verdict->inconsistent[j] * ${NAME}_COVERAGE;
    }
    verdict->warnings = (unsigned char)(found & (int)WARN_ONLY);
    verdict->reasons = (unsigned char)(found & ~(int)WARN_ONLY);
    restore_denormals(mode);
    return verdict->reasons;
}
