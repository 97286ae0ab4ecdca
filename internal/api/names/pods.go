package names

// InputsAnnotation on a function's pod has the digest of all that it has loaded. A pool's pod gets it once the function has loaded.
const InputsAnnotation = AnnotationPrefix + "inputs"
