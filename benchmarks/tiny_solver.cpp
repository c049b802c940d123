// The C++ peer of fit_many: Ceres' TinySolver on one thread, for each model with automatic
// derivatives and with a hand-written Jacobian in a plain loop that the compiler vectorises.
// Build with -DPOINTS=n; fixed sizes are TinySolver's fastest form.
#include <ceres/tiny_solver.h>
#include <ceres/tiny_solver_autodiff_function.h>

#include <cmath>

using std::exp, std::log;

struct Gaussian {
  static constexpr int count = 4;
  template <typename T>
  static T value(double x, const T* p) {
    T z = (x - p[1]) / p[2];
    return p[0] * exp(-0.5 * z * z) + p[3];
  }
  static inline double slopes(double x, const double* p, double* j) {
    double inverse = 1 / p[2], z = (x - p[1]) * inverse, bell = exp(-0.5 * z * z);
    j[0] = bell, j[POINTS] = p[0] * bell * z * inverse, j[2 * POINTS] = j[POINTS] * z, j[3 * POINTS] = 1;
    return p[0] * bell + p[3];
  }
};

struct Decay {
  static constexpr int count = 3;
  template <typename T>
  static T value(double x, const T* p) {
    return p[0] * exp(-p[1] * x) + p[2];
  }
  static inline double slopes(double x, const double* p, double* j) {
    double fall = exp(-p[1] * x);
    j[0] = fall, j[POINTS] = -p[0] * x * fall, j[2 * POINTS] = 1;
    return p[0] * fall + p[2];
  }
};

struct Lorentzian {
  static constexpr int count = 4;
  template <typename T>
  static T value(double x, const T* p) {
    T z = (x - p[1]) / p[2];
    return p[0] / (1.0 + z * z) + p[3];
  }
  static inline double slopes(double x, const double* p, double* j) {
    double inverse = 1 / p[2], z = (x - p[1]) * inverse, peak = 1 / (1 + z * z);
    j[0] = peak, j[POINTS] = 2 * p[0] * peak * peak * z * inverse, j[2 * POINTS] = j[POINTS] * z, j[3 * POINTS] = 1;
    return p[0] * peak + p[3];
  }
};

struct Saturation {
  static constexpr int count = 2;
  template <typename T>
  static T value(double x, const T* p) {
    return p[0] * x / (p[1] + x);
  }
  static inline double slopes(double x, const double* p, double* j) {
    double inverse = 1 / (p[1] + x), share = x * inverse;
    j[0] = share, j[POINTS] = -p[0] * share * inverse;
    return p[0] * share;
  }
};

struct Logistic {
  static constexpr int count = 3;
  template <typename T>
  static T value(double x, const T* p) {
    return p[0] / (1.0 + exp(-p[1] * (x - p[2])));
  }
  static inline double slopes(double x, const double* p, double* j) {
    double share = 1 / (1 + exp(-p[1] * (x - p[2]))), rise = p[0] * share * (1 - share);
    j[0] = share, j[POINTS] = rise * (x - p[2]), j[2 * POINTS] = -rise * p[1];
    return p[0] * share;
  }
};

struct Dose {
  static constexpr int count = 4;
  template <typename T>
  static T value(double x, const T* p) {
    return p[0] + p[1] / (1.0 + exp(p[3] * (log(x) - log(p[2]))));
  }
  static inline double slopes(double x, const double* p, double* j) {
    double decades = log(x / p[2]), share = 1 / (1 + exp(p[3] * decades)), fall = p[1] * share * (1 - share);
    j[0] = 1, j[POINTS] = share, j[2 * POINTS] = fall * p[3] / p[2], j[3 * POINTS] = -fall * decades;
    return p[0] + p[1] * share;
  }
};

struct Uptake {
  static constexpr int count = 3;
  template <typename T>
  static T value(double x, const T* p) {
    return p[0] * (exp(-p[1] * x) - exp(-p[2] * x));
  }
  static inline double slopes(double x, const double* p, double* j) {
    double slow = exp(-p[1] * x), quick = exp(-p[2] * x);
    j[0] = slow - quick, j[POINTS] = -p[0] * x * slow, j[2 * POINTS] = p[0] * x * quick;
    return p[0] * (slow - quick);
  }
};

template <typename Model>
struct Residuals {
  const double *x, *y;
  template <typename T>
  bool operator()(const T* p, T* residuals) const {
    for (int i = 0; i < POINTS; ++i) residuals[i] = Model::value(x[i], p) - y[i];
    return true;
  }
};

template <typename Model>
struct ByHand {
  using Scalar = double;
  enum { NUM_RESIDUALS = POINTS, NUM_PARAMETERS = Model::count };
  const double *x, *y;
  bool operator()(const double* given, double* __restrict residuals, double* __restrict jacobian) const {
    double p[Model::count];
    for (int k = 0; k < Model::count; ++k) p[k] = given[k];
    if (jacobian) {
#pragma omp simd
      for (int i = 0; i < POINTS; ++i) residuals[i] = Model::slopes(x[i], p, jacobian + i) - y[i];
    } else {
#pragma omp simd
      for (int i = 0; i < POINTS; ++i) residuals[i] = Model::value(x[i], p) - y[i];
    }
    return true;
  }
};

template <typename Model, typename Function>
void fit_rows(const Function& function, const double*& y, long rows, double* params) {
  ceres::TinySolver<Function> solver;
  for (long row = 0; row < rows; ++row, y += POINTS, params += Model::count) {
    Eigen::Matrix<double, Model::count, 1> p(params);
    solver.Solve(function, &p);
    for (int k = 0; k < Model::count; ++k) params[k] = p[k];
  }
}

template <typename Model>
void fit_model(int by_hand, const double* x, const double* y, long rows, double* params) {
  if (by_hand) {
    ByHand<Model> function{x, y};
    fit_rows<Model>(function, function.y, rows, params);
  } else {
    Residuals<Model> residuals{x, y};
    ceres::TinySolverAutoDiffFunction<Residuals<Model>, POINTS, Model::count> function(residuals);
    fit_rows<Model>(function, residuals.y, rows, params);
  }
}

// `params` holds each row's start, and receives its solution.
#define EXPORT(name, Model)                                                                        \
  extern "C" void name(int by_hand, const double* x, const double* y, long rows, double* params) { \
    fit_model<Model>(by_hand, x, y, rows, params);                                                 \
  }
EXPORT(gaussian, Gaussian)
EXPORT(decay, Decay)
EXPORT(lorentzian, Lorentzian)
EXPORT(saturation, Saturation)
EXPORT(logistic, Logistic)
EXPORT(dose, Dose)
EXPORT(uptake, Uptake)
