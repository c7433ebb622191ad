//! A safe wrapper for the part of <caffe2_lite/c_api.h> that the example needs.

use std::ffi::{c_char, c_void, CStr, CString};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};

const DTYPE_FLOAT32: i32 = 1;

macro_rules! opaque {
    ($($name:ident),*) => { $(#[repr(C)] struct $name([u8; 0]);)* };
}
opaque!(C2lError, C2lBlob, C2lOptions, C2lPredictor, C2lRunOptions, C2lResults);

#[repr(C)]
struct C2lInput {
    name: *const c_char,
    blob: *const C2lBlob,
}

#[link(name = "caffe2_lite")]
extern "C" {
    fn c2l_error_code(error: *const C2lError) -> i32;
    fn c2l_error_message(error: *const C2lError) -> *const c_char;
    fn c2l_error_free(error: *mut C2lError);
    fn c2l_tensor_wrap(
        dtype: i32,
        shape: *const i64,
        rank: usize,
        data: *const c_void,
        bytes: usize,
        release: Option<unsafe extern "C" fn(*mut c_void)>,
        user: *mut c_void,
        out: *mut *mut C2lBlob,
    ) -> *mut C2lError;
    fn c2l_tensor_size(tensor: *const C2lBlob) -> usize;
    fn c2l_tensor_data(tensor: *const C2lBlob, dtype: i32, out: *mut *const c_void) -> *mut C2lError;
    fn c2l_blob_free(blob: *mut C2lBlob);
    fn c2l_predictor_load(
        path: *const c_char,
        options: *const C2lOptions,
        out: *mut *mut C2lPredictor,
    ) -> *mut C2lError;
    fn c2l_predictor_run(
        predictor: *const C2lPredictor,
        inputs: *const C2lInput,
        input_count: usize,
        options: *const C2lRunOptions,
        out: *mut *mut C2lResults,
    ) -> *mut C2lError;
    fn c2l_predictor_free(predictor: *mut C2lPredictor);
    fn c2l_results_find(results: *const C2lResults, name: *const c_char) -> *const C2lBlob;
    fn c2l_results_free(results: *mut C2lResults);
}

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Takes over what a function of the interface has returned.
unsafe fn check(error: *mut C2lError) -> Result<()> {
    if error.is_null() {
        return Ok(());
    }
    let message = CStr::from_ptr(c2l_error_message(error)).to_string_lossy();
    let text = format!("error {}: {message}", c2l_error_code(error));
    c2l_error_free(error);
    Err(text.into())
}

/// A tensor over a slice, which it borrows and does not copy.
pub struct Tensor<'a>(*mut C2lBlob, PhantomData<&'a [f32]>);

impl<'a> Tensor<'a> {
    pub fn new(shape: &[i64], values: &'a [f32]) -> Result<Self> {
        let (data, bytes) = (values.as_ptr().cast(), std::mem::size_of_val(values));
        let mut blob = null_mut();
        unsafe {
            check(c2l_tensor_wrap(
                DTYPE_FLOAT32,
                shape.as_ptr(),
                shape.len(),
                data,
                bytes,
                None,
                null_mut(),
                &mut blob,
            ))?
        };
        Ok(Self(blob, PhantomData))
    }
}

impl Drop for Tensor<'_> {
    fn drop(&mut self) {
        unsafe { c2l_blob_free(self.0) }
    }
}

pub struct Predictor(*mut C2lPredictor);

// Any number of threads may call a predictor at once, and any may free it.
unsafe impl Send for Predictor {}
unsafe impl Sync for Predictor {}

impl Predictor {
    pub fn load(path: &str) -> Result<Self> {
        let path = CString::new(path)?;
        let mut predictor = null_mut();
        unsafe { check(c2l_predictor_load(path.as_ptr(), null(), &mut predictor))? };
        Ok(Self(predictor))
    }

    /// The results borrow from neither the predictor nor the input.
    pub fn run(&self, name: &str, tensor: &Tensor) -> Result<Results> {
        let name = CString::new(name)?;
        let input = C2lInput { name: name.as_ptr(), blob: tensor.0 };
        let mut results = null_mut();
        unsafe { check(c2l_predictor_run(self.0, &input, 1, null(), &mut results))? };
        Ok(Results(results))
    }
}

impl Drop for Predictor {
    fn drop(&mut self) {
        unsafe { c2l_predictor_free(self.0) }
    }
}

pub struct Results(*mut C2lResults);

impl Results {
    /// The elements of a float32 result, where they lie.
    pub fn floats(&self, name: &str) -> Result<&[f32]> {
        let name = CString::new(name)?;
        let mut data = null();
        unsafe {
            let tensor = c2l_results_find(self.0, name.as_ptr());
            if tensor.is_null() {
                return Err(format!("there is no result {name:?}").into());
            }
            check(c2l_tensor_data(tensor, DTYPE_FLOAT32, &mut data))?;
            match c2l_tensor_size(tensor) {
                0 => Ok(&[]), // Its data may be null, which a slice's may not.
                size => Ok(std::slice::from_raw_parts(data.cast(), size)),
            }
        }
    }
}

impl Drop for Results {
    fn drop(&mut self) {
        unsafe { c2l_results_free(self.0) }
    }
}
